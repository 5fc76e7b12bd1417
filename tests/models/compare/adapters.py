"""What to compare on each modelled adapter, and where we differ from its stock provider on purpose.

Add an adapter here.
"""

import dataclasses
import re
from collections.abc import Callable

from scripts.models import RDMA_CORE_65, SYSTEM, Library, Model


@dataclasses.dataclass(frozen=True)
class Difference:
    """Turns what one side prints into what the other does. It must apply at least once."""

    reason: str
    side: str  # "stock" or "ours".
    pattern: str
    replace: Callable[[re.Match[str]], str]


@dataclasses.dataclass(frozen=True)
class Case:
    model: Model
    qp_type: str
    words: str  # What model-play may use on the stock provider.
    stock: Library
    differences: tuple[Difference, ...] = ()
    # What only ours can do. None if it has no work-request API to compare with ibv_post_send.
    batch_words: str | None = None

    def __str__(self) -> str:
        return f"{self.model.adapter}-{self.model.chip}-{self.qp_type}"


# --- bnxt_re ---

REQUEST_TYPES = {"00": "04", "01": "05", "02": "00", "03": "01", "04": "06", "05": "08", "06": "0b"}


def index_to_slot(match: re.Match[str]) -> str:
    index = int.from_bytes(bytes.fromhex(match[2]), "little")
    return match[1] + (index * 8).to_bytes(2, "little").hex()


PSN_OPCODE = Difference("the kernel puts the entry's type in a PSN entry, not the verbs opcode",
                        "stock", r"^(psn \d+: \w{6})(\w\w)", lambda m: m[1] + REQUEST_TYPES[m[2]])
PSN_START = Difference("the kernel counts a request's start in slots, not entries",
                       "stock", r"^(psn \d+: \w{8} \w{8} )(\w{4})", index_to_slot)
MSN_START = dataclasses.replace(PSN_START, pattern=r"^(msn \d+: \w{8} \w{4})(\w{4})")
SOURCE_QP = Difference("stock masks the top byte of src_qp with 0x18",
                       "ours", r"src_qp=(\w+)", lambda m: f"src_qp={int(m[1], 16) & 0x18ffff:x}")
SERVICE_LEVEL = Difference("stock reports the IP version as the service level",
                           "stock", r"sl=2$", lambda _: "sl=0")

BNXT_RE_UD = "send send-imm fence solicited inline empty"
BNXT_RE_RC = f"{BNXT_RE_UD} write write-imm read swap add"
BNXT_RE_TABLES = {"first": (PSN_OPCODE,), "p5": (PSN_OPCODE, PSN_START), "p7": (MSN_START,)}

# --- cxgb4 ---

# Stock cannot poll a received solicited send, so the model hides that from both libraries.
CXGB4_T5 = "send send-inv write read fence solicited inline empty +hide-solicited +lockstep"

CASES = [
    Case(Model("cxgb4", "t5"), "rc", CXGB4_T5, SYSTEM, batch_words=""),
    Case(Model("cxgb4", "t6"), "rc", f"{CXGB4_T5} write-imm", SYSTEM, batch_words=""),
    *(Case(Model("bnxt_re", chip), "rc", BNXT_RE_RC, RDMA_CORE_65, differences, "send-inv")
      for chip, differences in BNXT_RE_TABLES.items()),
    *(Case(Model("bnxt_re", chip), "ud", BNXT_RE_UD, RDMA_CORE_65, (SOURCE_QP, SERVICE_LEVEL), "")
      for chip in BNXT_RE_TABLES),
]
