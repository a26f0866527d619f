
// A page that was opened as a file may read no other, but it may run one as a script.
setInterval(() => {
  const stamp = document.createElement("script");
  stamp.src = `report-turn.js?${Date.now()}`;
  stamp.onload = () => {
    stamp.remove();
    if (window.latestTurn !== shownTurn) location.reload();
  };
  // The watch has ended, and has left a page that does not follow. A copy elsewhere never had a stamp.
  stamp.onerror = () => {
    stamp.remove();
    if (window.latestTurn) location.reload();
  };
  document.head.append(stamp);
}, 500);
