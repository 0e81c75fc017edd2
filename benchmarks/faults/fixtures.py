"""Servers and mocks from the test suite, imported dynamically because they are untyped."""

from importlib import import_module

servers = import_module("tests.servers")
serving = import_module("tests.serving")
web = import_module("tests.web")
mock_server = import_module("tests.connectors.mock_server")
confluence_api = import_module("tests.connectors.confluence.mock_api")
confluence_site = import_module("tests.connectors.confluence.mock_site")
slack_block_kit = import_module("tests.connectors.slack.block_kit")
slack_user = import_module("tests.connectors.slack.mock_user")
slack_workspace = import_module("tests.connectors.slack.mock_workspace")
callback_receiver = import_module("tests.connectors.webhook.conftest")
wordpress = import_module("tests.connectors.wordpress.local_site")
