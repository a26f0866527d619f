// Names the run under the pointer. A run is [x, date, name, tags], and a tip [run's number, ...lines].
const runs = JSON.parse(document.querySelector("main").dataset.runs);
const tip = document.getElementById("tip");
document.addEventListener("pointermove", (event) => {
  const chart = event.target.closest?.(".trend svg");
  tip.hidden = !chart;
  if (!chart) return;
  const figure = chart.closest(".trend");
  figure.tips ??= JSON.parse(figure.dataset.tips);
  const box = chart.getBoundingClientRect();
  const distance = ([number]) => Math.abs(runs[number][0] - (1000 * (event.clientX - box.left)) / box.width);
  const [number, ...lines] = figure.tips.reduce((best, next) => (distance(next) < distance(best) ? next : best));
  tip.textContent = [...runs[number].slice(1), ...lines].filter(Boolean).join("\n");
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${Math.min(event.clientY + 8, innerHeight - tip.offsetHeight - 20)}px`;
});
