"""An object for a `Child` to hold, which calls whatever it is sent."""


class Served:
    def run(self, function, *arguments):
        return function(*arguments)

    work = run
