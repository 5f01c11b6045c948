from treescout.cli import main

main(prog_name="treescout")
