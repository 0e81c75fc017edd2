import pytest

from pipeline.http_status import is_retryable_status


@pytest.mark.parametrize("status_code", [408, 409, 423, 425, 429, 500, 503, 599])
def test_transient_failure_is_retryable(status_code):
    assert is_retryable_status(status_code)


@pytest.mark.parametrize("status_code", [301, 400, 401, 403, 404, 422])
def test_redirect_or_invalid_request_is_not_retryable(status_code):
    assert not is_retryable_status(status_code)
