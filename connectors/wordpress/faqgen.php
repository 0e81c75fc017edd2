<?php
/**
 * Plugin Name: faqgen
 * Description: Tells faqgen when a post changes, and lets it write its FAQ section safely.
 * Version: 0.2.0
 * Requires at least: 5.6
 * Requires PHP: 7.0
 * License: MIT
 *
 * Put this file in wp-content/mu-plugins/, and these lines in wp-config.php:
 *
 *     define( 'FAQGEN_URL', 'https://faq.example.org' );
 *     define( 'FAQGEN_WEBHOOK_SECRET', 'the value of FAQGEN_WORDPRESS_WEBHOOK_SECRET' );
 */

namespace Faqgen;

defined( 'ABSPATH' ) || exit;

add_action( 'wp_after_insert_post', __NAMESPACE__ . '\handle_post_saved', 10, 4 );
add_action( 'deleted_post', __NAMESPACE__ . '\handle_post_deleted', 10, 2 );
add_action( 'rest_api_init', __NAMESPACE__ . '\register_routes' );
add_action( 'rest_api_init', __NAMESPACE__ . '\register_content_field' );
// Runs last: WordPress flushes its output at priority 1.
add_action( 'shutdown', __NAMESPACE__ . '\send_events', PHP_INT_MAX );

function get_setting( $name ) {
	return defined( $name ) ? (string) constant( $name ) : '';
}

function sign_message( $message ) {
	return hash_hmac( 'sha256', $message, get_setting( 'FAQGEN_WEBHOOK_SECRET' ) );
}

function handle_post_saved( $id, $post, $update, $previous_post ) {
	queue_event( $post );
	queue_event( $previous_post );
}

function handle_post_deleted( $id, $post ) {
	queue_event( $post );
}

/** Queues one event per post, to be sent at shutdown, when the post is completely saved. */
function queue_event( $post ) {
	if ( ! $post || ! is_post_type_viewable( $post->post_type ) ) {
		return;
	}
	$marked = false !== strpos( $post->post_content, 'faqgen-' ) || ! empty( $GLOBALS['faqgen_changed'][ $post->ID ]['marked'] );
	if ( $marked || 'publish' === $post->post_status ) {
		$GLOBALS['faqgen_changed'][ $post->ID ] = array( 'post' => $post->ID, 'type' => $post->post_type, 'marked' => $marked );
	}
}

/** Sends the queued events without retrying: faqgen's periodic sync detects any missed change. */
function send_events() {
	$events = $GLOBALS['faqgen_changed'] ?? array();
	if ( ! $events || ! get_setting( 'FAQGEN_URL' ) || ! get_setting( 'FAQGEN_WEBHOOK_SECRET' ) ) {
		return;
	}
	$is_response_sent = finish_response();
	$timeout          = $is_response_sent ? 10 : 1;
	$deadline         = microtime( true ) + $timeout;
	foreach ( $events as $event ) {
		$response = send_event( $event, $is_response_sent, $timeout );
		$code     = (int) wp_remote_retrieve_response_code( $response );
		if ( is_wp_error( $response ) || $code >= 300 ) {
			$cause = is_wp_error( $response ) ? $response->get_error_message() : "status $code";
			error_log( "faqgen did not accept an event ($cause). Check FAQGEN_URL and FAQGEN_WEBHOOK_SECRET." );
			return;
		}
		if ( ! $is_response_sent && microtime( true ) > $deadline ) {
			return;
		}
	}
}

/** Sends the HTTP response now if the server supports that, and returns whether it did. */
function finish_response() {
	foreach ( array( 'fastcgi_finish_request', 'litespeed_finish_request' ) as $finish ) {
		if ( function_exists( $finish ) ) {
			$finish();
			return true;
		}
	}
	return false;
}

function send_event( $event, $is_blocking, $timeout ) {
	$now  = time();
	$body = wp_json_encode( array( 'id' => bin2hex( random_bytes( 16 ) ) ) + $event );
	return wp_remote_post(
		untrailingslashit( get_setting( 'FAQGEN_URL' ) ) . '/webhooks/wordpress',
		array(
			'body'        => $body,
			'blocking'    => $is_blocking,
			'timeout'     => $timeout,
			'redirection' => 0,
			'headers'     => array(
				'Content-Type'       => 'application/json',
				'X-Faqgen-Timestamp' => (string) $now,
				'X-Faqgen-Signature' => sign_message( "$now.$body" ),
			),
		)
	);
}

/**
 * Serves the text that write_post_content compares. Since WordPress 6.8, content.raw is parsed and
 * serialized again, with any hooked blocks added.
 */
function register_content_field() {
	register_rest_field(
		array_values( array_filter( get_post_types(), 'is_post_type_viewable' ) ),
		'faqgen_content',
		array(
			'get_callback' => __NAMESPACE__ . '\get_stored_content',
			'schema'       => array( 'type' => array( 'string', 'null' ), 'context' => array( 'edit' ), 'readonly' => true ),
		)
	);
}

/** Returns null unless the request names the field, so that the editor does not load the text twice. */
function get_stored_content( $data, $name, $request ) {
	$is_requested = in_array( $name, wp_parse_list( $request['_fields'] ?? '' ), true );
	return $is_requested && current_user_can( 'edit_post', $data['id'] ) ? get_post( $data['id'] )->post_content : null;
}

function register_routes() {
	$required_string = array( 'type' => 'string', 'required' => true );
	register_rest_route(
		'faqgen/v1',
		'/posts/(?P<id>\d+)',
		array(
			'methods'             => 'POST',
			'callback'            => __NAMESPACE__ . '\write_post_content',
			'permission_callback' => __NAMESPACE__ . '\can_write_post',
			'args'                => array( 'expected' => $required_string, 'content' => $required_string, 'signature' => $required_string ),
		)
	);
	register_rest_route(
		'faqgen/v1',
		'/version',
		array(
			'callback'            => __NAMESPACE__ . '\get_version',
			'permission_callback' => 'is_user_logged_in',
		)
	);
}

function get_version() {
	return get_file_data( __FILE__, array( 'version' => 'Version' ) );
}

/** The write bypasses kses, so an account without unfiltered_html must also sign the request. */
function can_write_post( $request ) {
	$id   = (int) $request['id'];
	$post = $id ? get_post( $id ) : null;
	if ( ! $post || ! is_post_type_viewable( $post->post_type ) || ! current_user_can( 'edit_post', $id ) ) {
		return new \WP_Error( 'rest_cannot_edit', 'You may not edit this post.', array( 'status' => rest_authorization_required_code() ) );
	}
	$signature = sign_message( "write.$id.{$request['expected']}.{$request['content']}" );
	$is_signed = get_setting( 'FAQGEN_WEBHOOK_SECRET' ) && hash_equals( $signature, $request['signature'] );
	if ( $is_signed || current_user_can( 'unfiltered_html' ) ) {
		return true;
	}
	return new \WP_Error( 'faqgen_unsigned', 'The signature is wrong.', array( 'status' => 403 ) );
}

/**
 * Compares and writes in one SQL statement, bypassing the filters that rewrite the author's text.
 * post_modified is unchanged, because the editor discards an autosave that is older than it.
 */
function write_post_content( $request ) {
	global $wpdb;
	$id      = (int) $request['id'];
	$charset = $wpdb->charset ? $wpdb->charset : 'utf8mb4';
	$updated = $wpdb->query(
		$wpdb->prepare(
			"UPDATE $wpdb->posts SET post_content = %s WHERE ID = %d AND SHA2(CONVERT(post_content USING $charset), 256) = %s",
			$request['content'],
			$id,
			$request['expected']
		)
	);
	if ( false === $updated ) {
		return new \WP_Error( 'db_update_error', 'The database refused the write.', array( 'status' => 500 ) );
	}
	clean_post_cache( $id );
	if ( ! $updated ) {
		return new \WP_Error( 'faqgen_conflict', 'The post has changed.', array( 'status' => 409 ) );
	}
	do_action( 'edit_post', $id, get_post( $id ) ); // Page caches listen for this.
	return array( 'id' => $id );
}
