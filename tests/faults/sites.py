from accountant import Accountant
from accountant.log import read_log
from accountant.verify import verify
from tests.support.server import add_analyst, copy_clinic


class Site:
    """The clinic tables, with a ledger of either kind."""

    def __init__(self, folder, location):
        self.config, self.location = copy_clinic(folder), location
        if location != str(folder / "ledger.db"):
            self.config.write_text(f'ledger = "{location}"\n{self.config.read_text()}')
            add_analyst(self.config, "analyst")

    @staticmethod
    def query(number):
        """No two of these can share a price, and no two draws of one are alike."""
        return f"SELECT sum(income) FROM people WHERE hours > {number}.25"

    def verified(self):
        with Accountant.open(self.location) as auditor:
            found = verify(auditor.book)
        assert found.problem is None
        return found

    def charged(self):
        with Accountant.open(self.location) as auditor:
            return [item.sql for item in read_log(auditor.book) if item.kind == "charge"]
