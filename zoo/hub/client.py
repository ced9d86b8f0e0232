"""What the Hub's refusals mean."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import constants, get_token
from huggingface_hub.errors import GatedRepoError, HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import validate_repo_id

from zoo.errors import ZooError
from zoo.experiment.runs import env_name

NO_TOKEN = "no Hugging Face token: run `hf auth login`, or set HF_TOKEN"


def model_name(algo: str, env_id: str) -> str:
    return f"{algo}-{env_name(env_id)}"


def checked_repo_id(organization: str, name: str) -> str:
    try:
        validate_repo_id(f"{organization}/{name}")
    except HFValidationError as error:
        raise ZooError(f"bad repo name: {error}") from None
    return f"{organization}/{name}"


def status_of(error: BaseException) -> int | None:
    """The client wraps some HTTP errors in others, such as a 403 in "check your connection"."""
    statuses = (
        getattr(getattr(each, "response", None), "status_code", None) for each in _chain(error)
    )
    return next(filter(None, statuses), None)


@contextmanager
def talking_to_the_hub(repo_id: str, is_writing: bool) -> Iterator[None]:
    try:
        yield
    except ZooError:
        raise
    except Exception as error:
        status = status_of(error)
        if any(isinstance(each, RevisionNotFoundError) for each in _chain(error)):
            message = f"{repo_id} has no such revision"
        elif any(isinstance(each, GatedRepoError) for each in _chain(error)):
            message = f"{repo_id} is gated: ask for access on its page, and use a token that has it"
        elif status == 403 and not get_token():
            message = f"the Hub refused {repo_id}, and there is {NO_TOKEN}"
        elif status == 401 and get_token():
            message = "the Hub refused your token: run `hf auth login`, or set HF_TOKEN"
        elif status == 401:
            message = f"there is no repo {repo_id}, or it is private, and there is {NO_TOKEN}"
        elif status == 404:
            message = f"there is no repo {repo_id}, or it is private and your token cannot see it"
        elif status == 403:
            message = (
                f"your token has no permission to {'write to' if is_writing else 'read'} {repo_id}"
            )
        elif status:
            message = f"the Hub answered {status} for {repo_id}: {error}"
        elif any(map(_is_network_error, _chain(error))):
            message = f"cannot reach {constants.ENDPOINT}: check the network and HF_HUB_OFFLINE"
        else:
            raise
        raise ZooError(message) from error


def _is_network_error(error: BaseException) -> bool:
    kinds = {kind.__name__ for kind in type(error).__mro__}  # the client chooses its HTTP library
    return bool(kinds & {"TransportError", "ConnectionError", "LocalEntryNotFoundError"})


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
