from fewsight.cli import run

run()
