"""Follows a training run in a test, and can kill it."""


class Killed(BaseException):
    pass


class Watcher:
    def __init__(self, kill_at=None):
        self.kill_at, self.steps, self.losses = kill_at, [], []

    def note(self, message):
        pass

    def validated(self, step, loss, figures):
        self.losses.append(loss)

    def stepped(self, step, steps):
        self.steps.append(step)
        if step == self.kill_at:
            raise Killed
