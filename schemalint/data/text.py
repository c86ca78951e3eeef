from schemalint.data.formats import read_text as read_text
