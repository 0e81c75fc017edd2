"""The service side of the Slack connector: its backends, its jobs and Socket Mode."""

from connectors.contract import PlatformError
from connectors.slack.connector import SlackConnector
from plugin.service import Service


def get_slack_connector(service: Service) -> SlackConnector | None:
    """Return the Slack connector, or None if no bot token is configured."""
    slack = service.platforms.get(SlackConnector.name)
    return slack if isinstance(slack, SlackConnector) and slack.client.token else None


def require_slack_connector(service: Service) -> SlackConnector:
    """Return the Slack connector for a job. Raise a transient `PlatformError` if there is none."""
    if slack := get_slack_connector(service):
        return slack
    raise PlatformError(
        "The worker has no SLACK_BOT_TOKEN. Set the same token as for the web process."
    )
