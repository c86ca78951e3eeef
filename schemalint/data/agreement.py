from schemalint.data.prose import compared_fields as compared_fields
