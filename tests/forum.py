"""Sample questions and answers for the tests that mine a forum or a channel."""

ANSWERED_QUESTIONS = {
    "vpn": (
        "How do I connect to the VPN from home?",
        "Install the VPN client from the software portal. Sign in with your work account.",
    ),
    "password": (
        "How do I reset my email password?",
        "Open the account page and choose Reset password. The reset link lasts for 15 minutes.",
    ),
    "printer": (
        "How do I add the office printer to my laptop?",
        "Open the printer settings and choose Add printer. The office printer is named Floor2.",
    ),
    "backup": (
        "How long are backups of the shared drive kept?",
        "Backups of the shared drive are kept for 90 days. Older backups are deleted every night.",
    ),
    "wifi": (
        "How can visitors join the guest wifi?",
        "Visitors join the guest wifi with a day code. The front desk gives out the day codes.",
    ),
}
