from schemalint.rules.exemptions import is_fixture as is_fixture
