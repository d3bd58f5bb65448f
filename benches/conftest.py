"""Options of the benchmarks, and the method that times one library after another."""

import timeit

import pytest
from idle import wait_until_idle


def pytest_addoption(parser):
    parser.addoption("--sentences", help="a UTF-8 file with over 100,256 lines, a sentence each")


@pytest.fixture
def sentences_path(request):
    return request.config.getoption("--sentences") or pytest.skip("needs --sentences")


@pytest.fixture(scope="session")
def first_times():
    return {}


@pytest.fixture
def measure(benchmark, first_times):
    """Times a call for about `seconds`, labels the result for the report, and returns its value."""

    def run(call, *, group, label, who, seconds=0.3, **facts):
        benchmark.group = f"{group}: {label}"
        benchmark.extra_info.update(group=group, label=label, who=who, **facts)
        wait_until_idle()
        # The first call of all warms up, and tells how many rounds fit.
        key = (group, label, who)
        if key not in first_times:
            first_times[key] = timeit.timeit(call, number=1)
        rounds = max(round(seconds / first_times[key]), 1)
        return benchmark.pedantic(call, rounds=rounds, warmup_rounds=min(rounds // 4, 3))

    return run
