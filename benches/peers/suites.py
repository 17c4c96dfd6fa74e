"""Every suite that has peers, and their workloads by name."""

from . import applications, yardstick

SUITES = [applications.SUITE, yardstick.SUITE]
WORKLOADS = {workload.name: workload for suite in SUITES for workload in suite.workloads}
