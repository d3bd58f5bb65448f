"""Model-written reviews whose topics are known."""

import csv
import random

SLOW, DEAR = "The service was slow", "It is expensive"
TOPICS = {
    "slow": [
        "We waited an hour for our {}",
        "Slow service for a {}",
        "The {} took forever to come",
    ],
    "dear": ["The {} is overpriced", "Forty dollars for a {} is robbery", "Too expensive for {}"],
    "tasty": ["The {} was delicious", "Best {} in town", "I loved the {}"],
    "parking": ["We parked behind the {} stand", "There is a car park by the {} stall"],
    "music": ["A band played while we had {}", "They play jazz and serve {}"],
}
DISHES = ["soup", "pizza", "salad", "burger", "curry", "steak", "pie", "taco", "cake", "stew"]
ENDINGS = [".", " today.", " on Friday.", "!", " again.", " tonight.", " at lunch.", " last week."]


def reviews_with_topics(count, seed=0):
    chance = random.Random(seed)
    rows = []
    for number in range(count):
        topic = chance.choice(list(TOPICS))
        text = chance.choice(TOPICS[topic]).format(chance.choice(DISHES)) + chance.choice(ENDINGS)
        rows.append(
            {
                "id": f"r{seed}-{number}",
                "text": text + (" We came by bus." if number % 7 == 0 else ""),
                "topic": topic,
                "branch": "kiosk" if number % 50 == 0 else ("north", "south")[number % 2],
                "date": f"2025-{1 + number % 3:02}-{1 + number % 28:02}",
            }
        )
    return rows


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


class MusicJudge:
    """Says yes to the texts about music, whatever the statement."""

    name = "music-judge"

    def __init__(self):
        self.pairs = []

    def log_odds(self, pairs):
        self.pairs += pairs
        return [6.0 if "play" in text else -6.0 for text, _ in pairs]
