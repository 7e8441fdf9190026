"""Runs rdma-core's tests, and writes a line for each to a file: outcome, name and reason.

    report.py FOLDER REPORT --dev DEVICE

FOLDER holds the tests, unpacked, and is named "tests". Their own runner says the same, but mixed with all else that is printed.
"""

import os
import sys
import unittest


class Report(unittest.TextTestResult):
    def record(self, outcome, test, reason=""):
        name = getattr(test, "test_case", test).id().removeprefix("tests.")  # a subtest goes by its test's name
        with open(report_path, "a") as report:
            print(outcome, name, *reason.split(), file=report)

    def addSuccess(self, test):
        super().addSuccess(test)
        self.record("pass", test)

    def addSkip(self, test, reason):
        super().addSkip(test, reason)
        self.record("skip", test, reason)

    def addFailure(self, test, err):
        super().addFailure(test, err)
        self.record("fail", test, str(err[1]))

    def addError(self, test, err):
        super().addError(test, err)
        self.record("fail", test, str(err[1]))

    def addSubTest(self, test, subtest, err):
        super().addSubTest(test, subtest, err)
        if err:
            self.record("fail", test, str(err[1]))


folder, report_path = os.path.abspath(sys.argv.pop(1)), sys.argv.pop(1)
sys.path[:0] = [folder, os.path.dirname(folder)]
__import__("args_parser").parser.parse_args()
runner = unittest.TextTestRunner(resultclass=Report, verbosity=2)
unittest.main(module="tests", testRunner=runner)
