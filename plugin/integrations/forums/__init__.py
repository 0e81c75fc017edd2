"""Forums and Slack channels as documents: importing their threads and mining entries."""
