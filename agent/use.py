"""Choose a planner behind an address once, for every later command that names no config or address of its own."""

import argparse

from agent import chosen_planner, cli
from tools.errors import InputError


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=cli.program("use"), description=__doc__)
    parser.add_argument("url", metavar="URL", help="an OpenAI-compatible server, or `local` for the built-in planner")
    parser.add_argument("model", nargs="?", metavar="MODEL", help="its model, if it has several")
    args = parser.parse_args(arguments)
    if args.url == "local":
        chosen_planner.path().unlink(missing_ok=True)
        print("The built-in planner is used from now on.")
        return 0

    from tools.backends.llm.chat import Endpoint, is_loopback, public_url, served_models

    if not args.url.startswith(("http://", "https://")):
        raise InputError("an address starts with http:// or https://")
    served = served_models(Endpoint(args.url, ""))
    model = args.model or (served[0] if len(served) == 1 else None)
    if not model or (served and model not in served):
        raise InputError(f"name one of that server's models: {', '.join(served[:20]) or 'it lists none'}")
    chosen_planner.save(args.url, model)
    print(f"{model} at {public_url(args.url)} is the planner from now on.")
    if not is_loopback(args.url):
        print("It is sent your instructions and the words in your recordings, and no audio.")
    return 0


if __name__ == "__main__":
    cli.finish(main)
