from_file: linux
