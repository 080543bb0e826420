# shellcheck shell=bash
# Selenium drives Debian's Chromium through the page of occ audit.
need_apt chromium chromium-driver fonts-liberation
need_pip browser.pip
export OCCD_FIXTURE_DIR=$ROOT/build/fixtures
