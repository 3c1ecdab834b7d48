"""The picture that the gallery changes: gradients, fine detail, and a clear top and left."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 800, 600
BALLOON = (470, 70, 690, 290)
HOUSE = (110, 270, 390, 520)
EYES = [(190, 415), (310, 415)]  # the house's two windows


def paint():
    """Return the picture, and a mask in which the house is 1 and the balloon 2."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    glow = np.exp(-np.hypot(x - 120, y - 110) / 170)[..., None]
    sky = (30, 80, 200) + y[..., None] * (0.42, 0.28, 0.0) + glow * (230, 170, -40)
    field = (60, 170, 60) - (y[..., None] - 400) * (0.1, 0.35, 0.1)
    field = field + 22 * np.sin((x - 520) / (y - 300.5) * 24)[..., None]
    ground = y > 440 - 45 * np.sin(x / 150 - 2.6)
    pixels = np.where(ground[..., None], field, sky).clip(0, 255).astype(np.uint8)
    picture, mask = Image.fromarray(pixels), Image.new("L", (WIDTH, HEIGHT))
    pen, labels = ImageDraw.Draw(picture), ImageDraw.Draw(mask)

    pen.ellipse((65, 55, 175, 165), (255, 235, 90))
    left, top, right, bottom = BALLOON
    pen.line([(490, 240), (560, 345), (600, 345), (670, 240)], (40, 30, 30), 4)
    pen.rectangle((558, 340, 602, 372), (130, 80, 30))
    for ring in range(6):
        colour = tuple(round(level) for level in colorsys.hsv_to_rgb(ring / 6, 0.85, 245))
        pen.ellipse((left + 19 * ring, top, right - 19 * ring, bottom), colour)
    labels.ellipse(BALLOON, 2)

    roof, wall = [(110, 370), (250, 270), (390, 370)], (135, 370, 365, 520)
    for draw, colours in (pen, [(245, 230, 205), (200, 45, 40)]), (labels, [1, 1]):
        draw.rectangle(wall, colours[0])
        draw.polygon(roof, colours[1])
    pen.rectangle((228, 440, 272, 520), (110, 50, 130))
    for across, down in EYES:
        pen.rectangle((across - 25, down - 25, across + 25, down + 25), (30, 60, 110))
        pen.line([(across, down - 25), (across, down + 25)], "white", 5)
        pen.line([(across - 25, down), (across + 25, down)], "white", 5)
    for post in range(410, WIDTH, 22):
        pen.line([(post, 470), (post, 520)], "white", 7)
    pen.line([(400, 490), (WIDTH, 490)], "white", 6)
    pen.text((430, 520), "feedline", (255, 240, 120), ImageFont.load_default(72), stroke_width=1)
    return picture, mask
