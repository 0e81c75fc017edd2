"""Runs Debian's WordPress in a temporary directory, with MariaDB on a socket and PHP on loopback.

The site is installed in a subdirectory and uses plain permalinks.
"""

import getpass
import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2
import lxml.html
from click.testing import CliRunner

from plugin.cli import main
from tests.servers import find_free_port, run_process, wait_until

WORDPRESS_PACKAGE_DIRECTORY = Path("/usr/share/wordpress")
SECRET = "secret of the tests"
PASSWORD = "password of the tests"
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
WP_CONFIG_TEMPLATE = """<?php
define('TEST_DIRECTORY', '{directory}');
define('TEST_OPTIONS', json_decode(file_get_contents(TEST_DIRECTORY . '/options.json'), true));
define('FAQGEN_URL', TEST_OPTIONS['faqgen'] ?? '');
define('FAQGEN_WEBHOOK_SECRET', TEST_OPTIONS['secret'] ?? '{secret}');
define('DISALLOW_UNFILTERED_HTML', TEST_OPTIONS['kses'] ?? false);
define('WP_POST_REVISIONS', TEST_OPTIONS['revisions'] ?? true);
define('DB_NAME', 'wordpress'); define('DB_USER', 'root'); define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:{directory}/db.sock'); define('DB_CHARSET', 'utf8mb4');
define('DB_COLLATE', '');
define('WP_HOME', '{url}'); define('WP_SITEURL', '{url}');
define('WP_CONTENT_DIR', __DIR__ . '/wp-content');
define('WP_ENVIRONMENT_TYPE', 'local');
define('WP_HTTP_BLOCK_EXTERNAL', true); define('DISABLE_WP_CRON', true);
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
"""
INSTALL_SCRIPT = """
define('WP_INSTALLING', true);
define('ABSPATH', getcwd() . '/');
require 'wp-config.php';
require 'wp-admin/includes/upgrade.php';
wp_install('Tests', 'admin', 'admin@example.org', false, '', $argv[1]);
foreach (['faqgen' => 'editor', 'author' => 'author'] as $name => $role) {
    wp_insert_user(['user_login' => $name, 'user_pass' => $argv[1], 'role' => $role]);
}
foreach (['admin', 'faqgen', 'author'] as $name) {
    $id = get_user_by('login', $name)->ID;
    $password = WP_Application_Passwords::create_new_application_password($id, ['name' => 'tests']);
    $tokens[$name] = $password[0];
}
echo json_encode($tokens);
"""


@contextmanager
def run_wordpress():
    assert WORDPRESS_PACKAGE_DIRECTORY.is_dir(), (
        "WordPress is not installed. On Debian, `./run test` installs it."
    )
    with tempfile.TemporaryDirectory() as name, run_mariadb(Path(name)):
        port = find_free_port()
        site = WordPressTestSite(Path(name), f"http://127.0.0.1:{port}/blog")
        site.install()
        options = ["-d", "opcache.enable_cli=1", "-d", "opcache.revalidate_freq=0"]
        with run_process(
            ["php", *options, "-S", f"127.0.0.1:{port}", "-t", site.root.parent], **DISCARD_OUTPUT
        ):
            wait_until(
                lambda: site.call_api("GET", "/wp/v2/types"), ignored_errors=httpx2.TransportError
            )
            yield site


@contextmanager
def run_mariadb(directory):
    options = ["--no-defaults", f"--datadir={directory}/db", f"--user={getpass.getuser()}"]
    options += ["--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0"]
    install_command = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal"]
    subprocess.run(install_command, check=True, **DISCARD_OUTPUT)
    server_command = [
        "/usr/sbin/mariadbd",
        *options,
        "--skip-networking",
        f"--socket={directory}/db.sock",
    ]
    with run_process(server_command, **DISCARD_OUTPUT):
        create_statement = "CREATE DATABASE wordpress"
        wait_until(
            lambda: execute_sql(directory, create_statement),
            ignored_errors=subprocess.CalledProcessError,
        )
        yield


def execute_sql(directory, statement):
    command = [
        "mariadb",
        "--no-defaults",
        "-uroot",
        f"--socket={directory}/db.sock",
        "-e",
        statement,
    ]
    return subprocess.run(command, check=True, capture_output=True)


class WordPressTestSite:
    def __init__(self, directory, url):
        self.directory, self.url, self.root = directory, url, directory / "www/blog"
        self.plugin_path = self.root / "wp-content/mu-plugins/faqgen.php"
        self.http_client = httpx2.Client(timeout=60, trust_env=False)
        self.options = {}

    def install(self):
        shutil.copytree(
            WORDPRESS_PACKAGE_DIRECTORY, self.root, ignore=shutil.ignore_patterns(".htaccess")
        )
        config = WP_CONFIG_TEMPLATE.format(directory=self.directory, url=self.url, secret=SECRET)
        (self.root / "wp-config.php").write_text(config)
        self.plugin_path.parent.mkdir()
        shutil.copy(Path(__file__).with_name("fixture_plugin.php"), self.plugin_path.parent)
        self.configure()
        process = subprocess.run(
            ["php", "-r", INSTALL_SCRIPT, PASSWORD], cwd=self.root, capture_output=True
        )
        assert process.returncode == 0, process
        self.tokens = json.loads(process.stdout)

    def reset(self):
        execute_sql(self.directory, "DELETE FROM wordpress.wp_posts")
        self.plugin_path.write_text(CliRunner().invoke(main, ["wordpress", "plugin"]).stdout)
        for log in ("events", "writes"):
            (self.directory / f"{log}.log").write_text("")
        self.options = {}
        self.configure()

    def configure(self, **options):
        """Set options that fixture_plugin.php and `WP_CONFIG_TEMPLATE` read."""
        self.options |= options
        (self.directory / "options.json").write_text(json.dumps(self.options))

    def count_log_records(self, log):
        """Return the number of "events" or "writes" that fixture_plugin.php has recorded."""
        return len((self.directory / f"{log}.log").read_text())

    def send_request(self, method, route, body=None, *, user="admin", **params):
        params = {"rest_route": route, **params}
        auth = user and (user, self.tokens[user])
        return self.http_client.request(method, f"{self.url}/", params=params, json=body, auth=auth)

    def call_api(self, method, route, body=None, **params):
        response = self.send_request(method, route, body, **params)
        assert response.is_success, response.text
        return response.json()

    def publish_post(self, content, route="/wp/v2/posts", **fields):
        body = {"title": "Staff policy", "content": content, "status": "publish"} | fields
        post = WordPressTestPost(self, route, str(self.call_api("POST", route, body)["id"]))
        if not self.plugin_path.exists():
            post.add_revisions()
        return post


class WordPressTestPost:
    def __init__(self, site, route, post_id):
        self.site, self.route, self.id = site, f"{route}/{post_id}", post_id

    def save(self, **fields):
        self.site.call_api("POST", self.route, fields)

    def add_revisions(self):
        """Create two revisions, which the connector requires if faqgen.php is not installed."""
        for excerpt in ("First save.", "Second save."):
            self.save(excerpt=excerpt)

    def delete(self, *, force=False):
        self.site.call_api("DELETE", self.route, force=force)

    def fetch_json(self):
        return self.site.call_api("GET", self.route, context="edit")

    def get_raw_content(self):
        return self.fetch_json()["content"]["raw"]

    def fetch_public_page(self):
        """Return the parsed page that an anonymous visitor gets, rendered by the theme."""
        response = self.site.http_client.get(f"{self.site.url}/?p={self.id}", follow_redirects=True)
        return lxml.html.fromstring(response.text)

    def get_faq_text(self, kind="faq"):
        sections = self.fetch_public_page().xpath(f"//div[contains(@class, 'faqgen-{kind}-')]")
        assert len(sections) <= 1
        return sections[0].text_content() if sections else ""
