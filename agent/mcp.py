"""Serve the editor to an assistant, over MCP on standard input and output. It uses only the folders that you name."""

import argparse
import asyncio
from pathlib import Path

from agent import cli


def _main() -> int:
    parser = argparse.ArgumentParser(prog=cli.program("mcp"), description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="where it may read and write")
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="where edits are kept until they are exported")
    cli.add_config_flags(parser)
    args = parser.parse_args()

    from platformdirs import user_data_path

    from agent.assistant.calls import Calls
    from agent.assistant.folders import Folders
    from agent.assistant.server import serve
    from agent.session.editor import Editor

    folders, config = Folders(args.folders), cli.load_config(args, one_file=True)
    capabilities = [name for name, bindings in config.backends.items() if bindings]
    work_folder = args.work_dir or user_data_path(cli.SCRIPT) / "assistant"
    with Editor(args.config, cli.settings(args)) as editor:
        asyncio.run(serve(Calls(editor, folders, capabilities, work_folder)))
    return 0


if __name__ == "__main__":
    cli.finish(_main)
