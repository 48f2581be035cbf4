// The sphere of lights. The ball is the half of the sphere that faces the camera, and the ring round it the half
// behind the head. Points are [x, y] with y up, and the ring's outer edge has radius 1.

export const BALL = 0.72;
const RIM = 0.94; // where a lamp straight behind the head sits
const RADIANS = Math.PI / 180;

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const wrap = (degrees) => ((((degrees + 180) % 360) + 360) % 360) - 180;

export function direction({ azimuth, elevation }) {
  const [a, e] = [azimuth * RADIANS, elevation * RADIANS];
  return [Math.sin(a) * Math.cos(e), Math.sin(e), Math.cos(a) * Math.cos(e)];
}

export function angles([x, y, z]) {
  return { azimuth: Math.atan2(x, z) / RADIANS, elevation: Math.atan2(y, Math.hypot(x, z)) / RADIANS };
}

export function anglesAt([x, y]) {
  const radius = Math.hypot(x, y);
  if (radius <= BALL) return angles([x, y, Math.sqrt(BALL ** 2 - radius ** 2)]);
  const behind = (Math.min(0.98, (radius - BALL) / (RIM - BALL)) * Math.PI) / 2;
  return angles([x, y, -radius * Math.tan(behind)]);
}

export function placeOf(lamp) {
  const [x, y, z] = direction(lamp);
  if (z >= 0) return [x * BALL, y * BALL];
  const radius = BALL + ((RIM - BALL) * Math.asin(-z)) / (Math.PI / 2);
  const turn = Math.atan2(y, x);
  return [radius * Math.cos(turn), radius * Math.sin(turn)];
}

/** "#rrggbb" as linear RGB. */
export function linear(colour) {
  const values = colour.match(/\w\w/g).map((hex) => parseInt(hex, 16) / 255);
  return values.map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
}

/** Paint the ball with `shade(x, y, z, channel, at)`, which gives a channel of the pixel whose normal that is. */
function paintBall(pen, shade) {
  const { width } = pen.canvas;
  const pixels = pen.createImageData(width, width);
  for (let at = 0; at < width * width; at++) {
    const x = ((at % width) + 0.5) / (width / 2) - 1;
    const y = 1 - (Math.floor(at / width) + 0.5) / (width / 2);
    const z = Math.sqrt(Math.max(0, 1 - x * x - y * y));
    for (let channel = 0; channel < 3; channel++) pixels.data[4 * at + channel] = shade(x, y, z, channel, at);
    pixels.data[4 * at + 3] = 255;
  }
  pen.putImageData(pixels, 0, 0);
}

/** A matt ball under the lamps. */
export function paintLamps(pen, lamps) {
  const lights = lamps.map((lamp) => [...direction(lamp), ...linear(lamp.colour).map((v) => v * lamp.intensity)]);
  paintBall(pen, (x, y, z, channel) => {
    let sum = 0.004;
    for (const l of lights) sum += 0.6 * l[3 + channel] * Math.max(0, x * l[0] + y * l[1] + z * l[2]);
    return 255 * Math.sqrt(sum);
  });
}

/** For each pixel of the ball, the angles of what it mirrors. */
const mirrored = [];

/** A mirror ball in the turned map, whose picture is the ImageData `map`. */
export function paintMap(pen, map, rotation) {
  paintBall(pen, (x, y, z, channel, at) => {
    const { azimuth, elevation } = (mirrored[at] ??= angles([2 * z * x, 2 * z * y, 2 * z * z - 1]));
    const column = Math.floor(((rotation - azimuth + 720) / 360) * map.width) % map.width;
    const row = Math.min(map.height - 1, Math.floor(((90 - elevation) / 180) * map.height));
    return map.data[4 * (row * map.width + column) + channel];
  });
}
