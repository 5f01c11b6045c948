"""The jobs that join the stages: run, detect and locate."""
