"""The commands as they are typed. Each imports its work when it runs, so that --help stays quick."""
