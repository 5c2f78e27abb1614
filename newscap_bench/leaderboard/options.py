"""The choices that the leaderboard's commands offer. Light enough for `--help` to import."""

UNSTATED = "unstated"
GATED = "caption-gated"
FACE_POLICIES = {
    "none": "the system is given no detected faces",
    "detected": "it is given every detected face",
    GATED: "it is given faces only where the reference names a person, which hints at the answer",
    UNSTATED: "its authors do not say",
}
