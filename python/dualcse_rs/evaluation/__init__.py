"""RTE, EIS, STS, Fig-QA and retrieval. Every figure is a score times 100."""
