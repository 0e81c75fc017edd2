"""Downloads pretrained models, converts them to int8 and runs them with CTranslate2."""

import os

HUB_TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
# httpcore2 2.19 passes the timeout to poll(), which overflows above about 2,147,000 seconds.
MAX_HUB_TIMEOUT_SECONDS = 2_000_000


def cap_hub_timeouts() -> None:
    """Lower each of `HUB_TIMEOUT_VARIABLES` that exceeds `MAX_HUB_TIMEOUT_SECONDS`."""
    for name in HUB_TIMEOUT_VARIABLES:
        value = os.environ.get(name, "").strip()
        if value.isdecimal() and int(value) > MAX_HUB_TIMEOUT_SECONDS:
            os.environ[name] = str(MAX_HUB_TIMEOUT_SECONDS)


# huggingface_hub reads the variables once, on import, and they override its `etag_timeout`
# argument. CTranslate2 and transformers import it too, so this must run before any submodule.
cap_hub_timeouts()
