from schemalint.data.split import draw as draw
