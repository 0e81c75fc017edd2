<?php
/** A must-use plugin that simulates other plugins and concurrent edits, and counts events and writes. */

function count_occurrence( $name ) {
	file_put_contents( TEST_DIRECTORY . "/$name.log", '.', FILE_APPEND );
}

// Block mail and all outgoing requests except faqgen's events.
add_filter( 'pre_wp_mail', '__return_true' );
add_filter( 'pre_http_request', function ( $response, $options, $url ) {
	if ( $url !== FAQGEN_URL . '/webhooks/wordpress' ) {
		return new WP_Error( 'blocked', 'Blocked by the tests.' );
	}
	count_occurrence( 'events' );
	return $response;
}, 10, 3 );
add_filter( 'pre_option_permalink_structure', fn() => TEST_OPTIONS['permalinks'] ?? '' );
add_filter( 'pre_option_wp_page_for_privacy_policy', fn() => TEST_OPTIONS['privacy_page'] ?? 0 );
add_filter( 'pre_option_use_balanceTags', fn() => TEST_OPTIONS['balance_tags'] ?? '0' );

add_action( 'init', function () {
	if ( TEST_OPTIONS['guides'] ?? true ) {
		register_post_type( 'guide', array(
			'public'         => true,
			'show_in_rest'   => true,
			'rest_base'      => 'guides',
			'rest_namespace' => 'fixture/v1',
		) );
	}
	add_shortcode( 'visitor', fn() => 'number ' . random_int( 1, PHP_INT_MAX ) );
	add_shortcode( 'box', fn( $options, $text ) => '<div id="' . uniqid() . "\">$text</div>" );
	add_shortcode( 'members', fn( $options, $text ) => is_user_logged_in() ? $text : '' );
} );

add_filter( 'rest_pre_dispatch', function ( $result, $server, $request ) {
	if ( ( TEST_OPTIONS['intranet'] ?? false ) && ! is_user_logged_in() ) {
		return new WP_Error( 'rest_not_logged_in', 'Sign in.', array( 'status' => 401 ) );
	}
	if ( TEST_OPTIONS['busy'] ?? false ) {
		return new WP_REST_Response( null, 503, array( 'Retry-After' => '7' ) );
	}
	return $result;
}, 10, 3 );

// WordPress 6.8 serves content.raw parsed and serialized again, with any hooked blocks added.
add_filter( 'rest_prepare_post', function ( $response ) {
	if ( ( TEST_OPTIONS['hooked_block'] ?? false ) && isset( $response->data['content']['raw'] ) ) {
		$blocks                           = parse_blocks( $response->data['content']['raw'] );
		$response->data['content']['raw'] = serialize_blocks( $blocks ) . '<!-- wp:loginout /-->';
	}
	return $response;
} );

// Count faqgen's writes. If race.html exists, save it between faqgen's last read and its write.
add_filter( 'rest_request_before_callbacks', function ( $response, $handler, $request ) {
	if ( 'POST' === $request->get_method() && 'faqgen' === wp_get_current_user()->user_login ) {
		count_occurrence( 'writes' );
		$race = TEST_DIRECTORY . '/race.html';
		if ( file_exists( $race ) ) {
			wp_update_post( array( 'ID' => $request['id'], 'post_content' => file_get_contents( $race ) ) );
			unlink( $race );
		}
	}
	return $response;
}, 10, 3 );
