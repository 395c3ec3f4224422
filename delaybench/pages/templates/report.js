// The report's plots and players.
function about(name) {
  const [title, words] = document.getElementById(`method:${name}`).children;
  return [element("a", { className: "method", href: `#method:${encodeURIComponent(name)}` }, title.textContent), `: ${words.textContent}`];
}

function showPlots() {
  for (const holder of document.querySelectorAll("[data-plot]")) {
    if (holder.closest("details:not([open])")) continue;
    const plot = JSON.parse(holder.dataset.plot);
    showScatter(holder, plot, new Map(plot.needs), about);
  }
}

// The browser's own controls would cover the plots in the videos. These lie below, and run all of them together.
for (const player of document.querySelectorAll(".player")) {
  const videos = [...player.querySelectorAll("video")], [leader] = videos;
  const button = player.querySelector("button"), slider = player.querySelector("input");
  const seek = (time) => videos.forEach((video) => (video.currentTime = time));
  const pause = () => videos.forEach((video) => video.pause());
  const play = () => videos.forEach((video) => video.play().catch(pause));
  let stopped = matchMedia("(prefers-reduced-motion: reduce)").matches; // by the reader, so it does not start by itself
  for (const video of videos) video.controls = false;
  button.parentElement.hidden = false;
  button.onclick = () => ((stopped = !leader.paused) ? pause() : (seek(leader.currentTime), play()));
  slider.oninput = () => ((stopped = true), pause(), seek(slider.value * (leader.duration - 0.01) || 0));
  leader.onplay = leader.onpause = () => (button.textContent = leader.paused ? "Play" : "Pause");
  leader.ontimeupdate = () => (slider.value = leader.currentTime / leader.duration || 0);
  leader.onended = () => stopped || (seek(0), play());
  new IntersectionObserver((seen) => (seen.at(-1).isIntersecting && !stopped ? play() : pause())).observe(player);
}

document.getElementById("needs")?.addEventListener("change", showPlots);
for (const section of document.querySelectorAll("details")) section.ontoggle = showPlots;
showPlots();
onNewWidth(showPlots);
