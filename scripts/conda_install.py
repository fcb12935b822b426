"""Install conda-forge packages into a folder, with no conda: conda_install.py FOLDER SPEC..."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, *specs: str) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
