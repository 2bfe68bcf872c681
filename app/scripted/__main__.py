import argparse

from app import scripted

parser = argparse.ArgumentParser(prog="python -m app.scripted", description=scripted.__doc__)
parser.add_argument("--port", type=int, default=0, help="default: a free one")
parser.add_argument("--api-key", help="answer 401 to requests that carry another key")
arguments = parser.parse_args()
scripted.serve(arguments.port, arguments.api_key)
