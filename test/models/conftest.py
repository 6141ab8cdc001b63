from typing import Any


def pytest_terminal_summary(terminalreporter: Any) -> None:
    def count(outcome: str) -> int:
        reports = terminalreporter.stats.get(outcome, [])
        return sum("test_architectures.py" in report.nodeid for report in reports)

    tried = count("passed") + count("failed") + count("error")
    if tried:
        terminalreporter.write_line(
            f"{count('passed')} of {tried} exports of Transformers are raised, with nothing "
            "score-sized on the host, and match PyTorch"
        )
