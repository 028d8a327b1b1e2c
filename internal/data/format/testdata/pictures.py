"""Writes the sample pictures beside this file, and what Pillow reads from them to pictures.npz."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

HERE = Path(__file__).parent


def main() -> None:
    y, x = np.mgrid[:16, :24]
    colour = Image.fromarray(np.dstack([x * 5 + y * 7 + 30, x * 4 + y * 8, x * 6 + y * 7]).astype(np.uint8))
    clear = colour.copy()
    clear.putalpha(Image.fromarray((x // 12 * 255).astype(np.uint8)))
    turned = Image.Exif()
    turned[0x0112] = 6
    colour.save(HERE / "colour.bmp")
    colour.quantize(16).save(HERE / "palette.gif")
    colour.save(HERE / "turned.png", exif=turned)
    colour.save(HERE / "turned.webp", exif=turned, lossless=True)
    colour.save(HERE / "lossy.webp", quality=95)
    clear.save(HERE / "clear.webp", quality=95, exact=True)
    read = {}
    for name in ("colour.bmp", "palette.gif", "turned.png", "turned.webp", "lossy.webp", "clear.webp"):
        read[name] = np.array(ImageOps.exif_transpose(Image.open(HERE / name)).convert("RGBA"))
    np.savez_compressed(HERE / "pictures.npz", **read)

    colour.resize((48, 32)).save(HERE / "restarts.jpg", progressive=True, restart_marker_blocks=1)
    frame = io.BytesIO()
    colour.save(frame, "JPEG")
    (HERE / "webcam.jpg").write_bytes(
        re.sub(rb"\xff\xc4.*?(?=\xff\xda)", b"", frame.getvalue(), count=1, flags=re.DOTALL)
    )
    Image.open(HERE / "webcam.jpg").load()


if __name__ == "__main__":
    main()
