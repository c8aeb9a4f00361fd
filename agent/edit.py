"""Open the editor in a browser. It listens on this machine alone, and keeps the models running until interrupted."""

import argparse
import webbrowser
from contextlib import nullcontext
from pathlib import Path

from agent import cli


def _main() -> int:
    parser = argparse.ArgumentParser(prog=cli.program("edit"), description=__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="audio or video files, a run folder or a saved session")
    add("--id", help="the item of a run folder")
    add("--track", type=cli.positive, metavar="N", help="the audio track of a file that has several")
    add("--work-dir", type=Path, metavar="DIR", help="where work is kept; by default, in the user's data folder")
    add("--port", type=cli.positive, default=0, metavar="N", help="by default, a free one")
    add("--max-upload-mb", type=cli.positive, default=4000, metavar="MB", help="of a dropped file; by default, 4000")
    add("--no-browser", action="store_true", help="only print the address")
    cli.add_config_flags(parser)
    args = parser.parse_args()
    if args.port > 65535:
        parser.error("a port is at most 65535")
    cli.load_config(args, one_file=True)

    from platformdirs import user_data_path

    from agent.session.editor import Editor
    from agent.web.server import WebServer
    from agent.web.studio import Studio

    folder = args.work_dir or user_data_path(cli.SCRIPT) / "editor"
    with Editor(args.config, cli.settings(args)) as editor, Studio(editor, folder) as studio:
        server = WebServer(studio, args.port, args.max_upload_mb)
        studio.begin(args.paths, args.id, args.track)
        print(f"The editor is at {server.address}\nYour work is saved in {folder}. Ctrl+C stops it.", flush=True)
        with nullcontext() if args.no_browser else server.forwarding_page() as page:
            if page:
                webbrowser.open(page.as_uri())
            server.run()
    return 0


if __name__ == "__main__":
    cli.finish(_main)
