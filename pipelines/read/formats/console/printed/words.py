"""What the words on a printed line say of its numbers."""

import re
from functools import lru_cache

from runlake.pipelines.normalize.key_parts import printed
from runlake.pipelines.read.steps.names import may_count_anything, step_name

SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "validating", "dev"), "val"),
    **dict.fromkeys(("eval", "evaluation", "evaluate", "evaluating"), "eval"),
    **dict.fromkeys(("test", "testing"), "test"),
}
EPOCH = "epoch"
EPISODE = "episode"
# A count such as `batch 7` or `[7/50]`, which may be of anything.
COUNT = "count"
# A line that opens with one of these tells of a step that is not the one being trained.
ASIDE = re.compile(
    r"\b(sav(e|ed|ing)|resum\w+|load(ed|ing)|restor\w+|best|checkpoint|stopp\w+|namespace|args"
    r"|arguments|config|configuration|\w*parameters|print|assert|expected|example)\b(?![./]\w)",
    re.I,
)
# Some scripts print their own source before they train.
CODE = re.compile(r"""^\s*+(?:def|class|for|if|elif|while|import|from) |\bf["']|self\.|\.item\(""")
OTHER_TRADE = re.compile(r"\b(PASSED|FAILED|(?i:profit|pnl|packets?))\b")
OPENING = re.compile(r"\b(start(s|ed|ing)?|begin(s|ning)?|began|entering)\b", re.I)
CLOSING = re.compile(r"\b(end(s|ed)?|finish(ed)?|done|completed?)\b", re.I)
# With one of these, words are a sentence and no name.
GRAMMAR = frozenset(
    """the an from to is was are were be by with than and or for in into at if it we you has have
    did not about around below above reached""".split()
)
SCORE = (
    r"loss|reward|(?<![a-z])(?:acc|accuracy|nll|ce|xent|bpb|bpc|ppl|perplexity|r?mse|mae|elbo|kl"
    r"|f1|auc|top[-_]?[15](?!\d)"
    r"|bleu|wer|psnr|dice|m?iou|map|(?:mean|avg|average|episode|episodic)[_ ]return)"
    r"(?![a-z])"
)
_SCORE = re.compile(SCORE)
_OTHER_LOSS = re.compile(r"packet|pkt|profit|stop|path|power|scale|weight|coef|lambda")
_OPTIMIZER = re.compile(r"(^|[/_ ])(lr|learning[_ ]rate|g(rad)?[_ ]?norm)$")
_NO_PLACE = frozenset(
    """per of best max min total warmup last avg mean average save every next micro mini accum
    accumulation num example start end skipped nan""".split()
)
_AXIS_OF_WORD = {
    **dict.fromkeys(("epoch", "epochs", "ep", "epch"), EPOCH),
    **dict.fromkeys(("episode", "episodes"), EPISODE),
    "batches": COUNT,
}
_WORD = re.compile(r"[^\W\d][\w./-]*")


def words_of(text: str) -> list[str]:
    return [word.rstrip(".-") for word in _WORD.findall(text.lower())]


def split_named_in(text: str) -> str | None:
    return next((SPLIT_OF_WORD[w] for w in reversed(words_of(text)) if w in SPLIT_OF_WORD), None)


@lru_cache(maxsize=4096)
def axis_named(name: str) -> str | None:
    """EPOCH, EPISODE, COUNT or the step's key, if the name ends in one."""
    words = [word for word in words_of(name) if word not in SPLIT_OF_WORD]
    if words[-3:] == ["step", "of", EPOCH]:
        return EPOCH
    if not words or not _NO_PLACE.isdisjoint(words[-2:-1]):
        return None
    word = words[-1]
    if axis := _AXIS_OF_WORD.get(word.removeprefix("train/")):
        return axis if len(words) == 1 or not word.endswith("s") else None
    if not (found := step_name(word)) or (found.is_doubtful and found.section):
        return None
    if may_count_anything(found):
        is_alone = len(words) == 1 or word in ("batch", "update")
        return (COUNT if word.startswith("batch") else "step") if is_alone else None
    return "global_step" if words[-2:-1] == ["global"] else word


@lru_cache(maxsize=4096)
def is_score(key: str) -> bool:
    """Whether only a training or its evaluation would print a curve of this."""
    return bool(_SCORE.search(key.lower())) and not _OTHER_LOSS.search(key.lower())


def is_of_optimizer(key: str) -> bool:
    return bool(_OPTIMIZER.search(key.lower()))


@lru_cache(maxsize=4096)
def is_evaluated(key: str) -> bool:
    return printed(key).split != "train"


def in_split(key: str, split: str | None) -> str:
    """The key under a heading, unless it names its own split."""
    if split in (None, "train") or printed(key).bare != key or is_of_optimizer(key):
        return key
    return f"{split}/{key}"
