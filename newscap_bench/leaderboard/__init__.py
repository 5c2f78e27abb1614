"""Boards, their submissions and results, and the pages that show them."""

# Here, so that `--help` can list them without importing the rest.
UNSTATED = "unstated"
GATED = "caption-gated"
ZERO_SHOT, FINE_TUNED = "zero-shot", "fine-tuned"
FACE_POLICIES = {
    "none": "the system is given no detected faces",
    "detected": "it is given every detected face",
    GATED: "it is given faces only where the reference names a person, which hints at the answer",
    UNSTATED: "its authors do not say",
}
