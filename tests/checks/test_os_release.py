from npufleet.platforms.identity import parse_os_release


def test_quotes_comments_and_stray_spaces_are_dropped():
    text = "# ID=old\r\n ID=poky \r\nNAME=\"Poky (a=b) \" \n\nVERSION_ID='5.0'\nVARIANT=\n"
    assert parse_os_release(text) == {"ID": "poky", "NAME": "Poky (a=b)", "VERSION_ID": "5.0", "VARIANT": ""}
