def tagged(text):
    return f"<{text}>"
