<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-heapscape">
    <comment>Heapscape allocation trace</comment>
    <sub-class-of type="application/vnd.sqlite3"/>
    <icon name="heapscape"/>
    <glob pattern="*.heapscape"/>
    <!-- An SQLite file with our application id. -->
    <magic priority="80">
      <match type="string" offset="0" value="SQLite format 3">
        <match type="string" offset="68" value="HScp"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
