"""The connector for Slack: handles `/faq`, shortcuts, mentions and messages, and posts FAQs."""
