from beam_pipeline.cli.main import run

run()
