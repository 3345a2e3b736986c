import subprocess
import sys


def install_package(cli, package_directory):
    """Build a package with pip, and install it on the `PYTHONPATH` of the workspace `cli`."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index"]
    target = ["--target", cli.path / "site"]
    subprocess.run([*pip, "--no-build-isolation", *target, package_directory], check=True)
