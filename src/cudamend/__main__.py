from cudamend.cli import main

main(prog_name="cudamend")
