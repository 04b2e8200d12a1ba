from support.mobile_net import mobile_net  # noqa: F401  A fixture.
