<?xml version="1.0" encoding="UTF-8"?>
<!-- An item is a whole alert, an entry with some of an alert's fields, or else an ordinary article. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:atom="http://www.w3.org/2005/Atom"
    xmlns:cap10="http://www.incident.com/cap/1.0"
    xmlns:cap11="urn:oasis:names:tc:emergency:cap:1.1" xmlns:cap12="urn:oasis:names:tc:emergency:cap:1.2"
    xmlns:georss="http://www.georss.org/georss" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:exsl="http://exslt.org/common" xmlns:feed="urn:triplewire:mapping:feed"
    exclude-result-prefixes="tw atom cap10 cap11 cap12 georss dc exsl feed">
  <xsl:import href="../../common/facts.xsl"/>
  <xsl:import href="../../feeds/common/article.xsl"/>
  <xsl:import href="../common/cap.xsl"/>

  <xsl:template match="atom:entry[cap10:* or cap11:* or cap12:*] | item[cap10:* or cap11:* or cap12:*]" mode="facts">
    <xsl:variable name="copy"><xsl:apply-templates select="cap10:* | cap11:* | cap12:*" mode="plain"/></xsl:variable>
    <xsl:variable name="fields" select="exsl:node-set($copy)"/>
    <xsl:variable name="title" select="feed:line(atom:title | title)"/>
    <xsl:variable name="link" select="feed:resolve(feed:page(atom:* | link, guid), feed:home(feed:channel()))"/>

    <!-- Where the alert has a field twice the first counts, so the entry's own elements fill the gaps. -->
    <xsl:variable name="alert">
      <alert>
        <xsl:copy-of select="$fields/*[normalize-space()][not(self::info)]"/>
        <identifier><xsl:value-of select="tw:first(atom:id, guid, $link)"/></identifier>
        <sender><xsl:value-of select="tw:first(atom:author/atom:name, author, dc:creator)"/></sender>
        <sent><xsl:value-of select="tw:first(atom:updated, atom:published, pubDate, dc:date)"/></sent>
        <msgType><xsl:value-of select="tw:first($fields/message_type, 'Alert')"/></msgType>
        <status>Actual</status>
        <xsl:copy-of select="$fields/info"/>
        <xsl:if test="not($fields/info)">
          <info>
            <xsl:copy-of select="$fields/*[normalize-space()]"/>
            <!-- What follows the event's name in a title is times and places, and a place may be called Hurricane. -->
            <event><xsl:value-of select="tw:replace($title, '(?i)\s(issued|for|in|near|until|-)\s.*', '')"/></event>
            <headline><xsl:value-of select="$title"/></headline>
            <description><xsl:value-of select="feed:text(atom:summary | description)"/></description>
            <language><xsl:value-of select="ancestor-or-self::*[@xml:lang][1]/@xml:lang"/></language>
            <web><xsl:value-of select="$link"/></web>
            <area>
              <xsl:copy-of select="$fields/areaDesc | $fields/polygon | $fields/circle | $fields/geocode"/>
              <xsl:if test="not(($fields/polygon | $fields/circle)[normalize-space()])">
                <xsl:call-template name="shapes"/>
                <!-- As a circle, the point can be an earthquake's epicentre. -->
                <xsl:for-each select="georss:point"><circle><xsl:value-of select="."/> 0</circle></xsl:for-each>
              </xsl:if>
            </area>
          </info>
        </xsl:if>
      </alert>
    </xsl:variable>
    <xsl:apply-templates select="exsl:node-set($alert)/alert" mode="cap"/>
  </xsl:template>
</xsl:stylesheet>
