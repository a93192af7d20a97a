from click.testing import CliRunner

from runlake.cli import main


def command(name, warehouse, *arguments, code=0):
    """Runs it in this process, and checks its exit code."""
    words = [name, "--warehouse", *map(str, (warehouse, *arguments))]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result
