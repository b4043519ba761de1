"""The review page in a real browser, opened from the disk and used as a person uses it."""

import subprocess
from pathlib import Path

from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from experiments import review_page
from trackjax.cli.main import main


class Page:
    def __init__(self, driver, downloads, run):
        self.driver, self.downloads = driver, downloads
        driver.get(Path(run, "review.html").absolute().as_uri())
        review_page.wait_for_frame(driver)

    def reload(self):
        self.driver.refresh()
        review_page.wait_for_frame(self.driver)

    def wait(self, condition):
        return WebDriverWait(self.driver, 60, 0.02).until(lambda _: condition())

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def decisions(self):
        """Oldest first."""
        return [each.text for each in self.all("#corrections li :first-child")][::-1]

    def undo(self, number):
        self.all("#corrections .undo")[-1 - number].click()

    def go_to(self, frame):
        review_page.go_to(self.driver, frame)

    def _pointing_at(self, actions, point):
        x, y = self.driver.execute_script("return stage.toScreen(arguments[0])", list(point))
        picture = self.find("#picture")
        middle = picture.rect["width"] / 2, picture.rect["height"] / 2
        return actions.move_to_element_with_offset(picture, x - middle[0], y - middle[1])

    def click(self, *points):
        """At places in the source's pixels."""
        for point in points:
            self._pointing_at(ActionChains(self.driver, duration=0), point).click().perform()

    def drag(self, start, end):
        held = self._pointing_at(ActionChains(self.driver, duration=0), start).click_and_hold()
        self._pointing_at(held, end).release().perform()

    def save(self):
        """Returns the file that arrives."""
        before = set(self.downloads.glob("*.csv"))
        self.press("w")
        (file,) = self.wait(lambda: set(self.downloads.glob("*.csv")) - before)
        self.wait(lambda: file.stat().st_size)
        assert not self.driver.get_log("browser")  # no error, and nothing refused
        return file

    def load(self, file):
        self.press("t")  # which clears the message
        self.find("#file").send_keys(str(Path(file).absolute()))
        return self.wait(lambda: self.text("#message"))

    def save_and_run(self):
        """Runs the command that is shown, as a shell reads it. Returns its words."""
        self.save()
        script = f"printf '%s\\n' {self.text('#command')}"
        program, *words = subprocess.check_output(["sh", "-c", script], text=True).splitlines()
        assert program == "trackjax" and main(words) == 0
        return words
