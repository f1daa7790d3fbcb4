shade: file
tone: file
